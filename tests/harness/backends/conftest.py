import pytest


@pytest.fixture(scope="module", autouse=True)
def same_kernels_on_every_processor():
    """torch and OpenVINO pick their kernels, and with them their defects, by instruction set."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
        patch.setenv("FBGEMM_ENABLE_INSTRUCTIONS", "AVX2")
        patch.setenv("ATEN_CPU_CAPABILITY", "default")
        yield
