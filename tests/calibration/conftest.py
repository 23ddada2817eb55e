import pytest

from tests.calibration.arm import Arm


@pytest.fixture(scope="session")
def arm_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("arm") / "arm.xml"
    path.write_text(Arm().xml())
    return path
