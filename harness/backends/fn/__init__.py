"""Plain functions with the names and arguments of torch.nn.functional."""
