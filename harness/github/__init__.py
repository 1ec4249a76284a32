"""The scripts of the GitHub Action, `action.yml`."""
