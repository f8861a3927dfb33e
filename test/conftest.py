import pytest


@pytest.fixture(scope="session", autouse=True)
def _private_compile_cache(tmp_path_factory):
    """No test reads or fills the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VMESH_CACHE_DIR", str(tmp_path_factory.mktemp("compile-cache")))
        patch.delenv("VMESH_CACHE_MIB", raising=False)
        yield
