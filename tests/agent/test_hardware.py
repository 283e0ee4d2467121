import pytest

from hutch.agent import hardware, sight


@pytest.mark.parametrize(("backend", "is_the_users"), [("local", True), ("docker", False)])
def test_a_containers_hardware_is_not_passed_off_as_the_users(pc, is_the_users):
    assert hardware.facts(pc, "Which CPU?").startswith("This machine has") == is_the_users
    assert ("are the real ones" in sight.describe(pc)) == is_the_users


def test_graphics_devices_are_named_without_lspci(computer, monkeypatch):
    devices = {"0": ("0x060000", "0x8086", "0x0001"), "1": ("0x030000", "0x10de", "0x0002")}
    for slot, values in devices.items():
        for name, value in zip(("class", "vendor", "device"), values, strict=True):
            computer.files.write(f"/tmp/pci/{slot}/{name}", f"{value}\n")
    monkeypatch.setattr(hardware, "_DEVICES", "/tmp/pci")
    monkeypatch.setattr(hardware, "_NAME_LISTS", ["/tmp/pci.ids"])
    assert hardware.facts(computer, "Which GPU?").endswith("GiB of memory, GPU NVIDIA device 10de:0002.")

    computer.files.write("/tmp/pci.ids", "10de  Maker\n\t0001  Other\n# note\n\t0002  Card\n")
    assert hardware.facts(computer, "Which GPU?").endswith("GPU Maker Card.")

    computer.files.remove("/tmp/pci/1", recursive=True)
    assert "no GPU" in hardware.facts(computer, "What are the specs?")
    assert hardware.facts(computer, "Sort the names") == ""
