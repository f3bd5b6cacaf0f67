import pytest


@pytest.fixture(scope="session")
def prefect_server(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PREFECT_HOME", str(tmp_path_factory.mktemp("prefect")))
        utilities = pytest.importorskip("prefect.testing.utilities")
        with utilities.prefect_test_harness(server_startup_timeout=120):
            yield
