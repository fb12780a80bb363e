"""CEL selectors with their verdicts on one device. tests/parity checks the verdicts against kube-scheduler."""

from tests.support.devices import ATTRIBUTES as A
from tests.support.devices import CAPACITY as C
from tests.support.devices import DRIVER, device

DEVICE = device(
    "d0",
    "1536Mi",
    model="Tesla T4",
    cores=40,
    ecc=True,
    firmware={"version": "1.10.0-rc.2+build5"},
    **{"pci.example.com/root": "pci0"},
)

TRUE = [
    f'device.driver == "{DRIVER}"',
    f"{A}.ecc",
    f'{A}["model"] == "Tesla T4" && {A}.cores > 39.5 // comment )',
    f'{A}.model.lowerAscii().matches(r"^tesla\\s") && {A}.model.split(" ")[1] == \'T4\'',
    'device.attributes["pci.example.com"].root in ["pci0", "pci1"]',
    'device.attributes["pci." + "example.com"].root.startsWith("pci")',
    '!has(device.attributes["other.io"].x) && !("other.io" in device.attributes)',
    'device.capacity["other.io"].size() == 0 && size("é") == 1',
    f'"cores" in {A} && size({A}) == 4',
    f"{A}.missing == 1 || true",
    f"{A}.model != 1",
    f'{C}.memory.compareTo(quantity("1.5Gi")) == 0',
    f'{C}.memory.compareTo(quantity("1Gi")) > 0 && {C}.memory.isLessThan(quantity("2e9"))',
    f'{C}.memory.sub(quantity("512Mi")).add(1).asInteger() == 1073741825',
    'sign(quantity("-1m")) == -1 && !quantity("1500m").isInteger()',
    'quantity("1500m").asApproximateFloat() == 1.5 && quantity("0.1n") == quantity("1n")',
    'isQuantity("1k") && !isQuantity("1K") && !isQuantity(" 1")',
    f'{A}.firmware == semver("1.10.0-rc.2") && {A}.firmware.isGreaterThan(semver("1.9.0"))',
    f'{A}.firmware.isLessThan(semver("1.10.0")) && {A}.firmware.isLessThan(semver("1.10.0-rc.10"))',
    f'{A}.firmware.compareTo(semver("1.10.0-5")) == 1 && {A}.firmware.minor() == 10',
    'semver("v01.2", true) == semver("1.2.0") && !isSemver("1.2") && isSemver("1", true)',
    f"cel.bind(gpu, {A}, gpu.ecc && cel.bind(n, gpu.cores + 2, n == 42))",
    f'{A}.?missing.orValue(7) == 7 && {A}[?"cores"].value() == 40',
    f'!device.attributes["other.io"].?x.hasValue() && {A}.?no.or({A}.?cores).orValue(0) == 40',
    'device.attributes[?"pci.example.com"].root.orValue("") == "pci0"',
    "optional.of(40).value() == 40 && !optional.none().hasValue()",
    f'{A}.exists(name, name.endsWith("ware")) && device.attributes.all(domain, domain.contains("."))',
    "[1, 2, 3].filter(n, n > 1).map(n, n * 2) == [4, 6] && [1u, 2u].map(n, n > 1u, n + 1u) == [3u]",
    "[1, 2].exists_one(n, n == 2) && sets.contains([1, 2], [2]) && [3, 1].min() == 1 && [1, 2].isSorted()",
    f'int({A}.cores) == 40 && "device.x(" != """a"b"""',
    '[5, 6, 5].indexOf(5) == 0 && [5, 6, 5].lastIndexOf(5) == 2 && "abab".lastIndexOf("ab", 1) == 0',
]
FALSE = [
    'device.driver == "nic.example.com"',
    f"!{A}.ecc",
    f"{A}.model == 1",
    f"has({A}.missing) && {A}.missing == 1",
    f'{C}.memory.isGreaterThan(quantity("1536Mi"))',
    f'{A}.firmware.compareTo(semver("1.10.0")) >= 0',
    f"{A}.?missing.orValue(false)",
]
ERRORS = {
    f"{A}.missing == 1": "no such key: missing",
    'device.attributes["other.io"].x': "no such key: x",
    f"{A}.model > 1": "no such overload",
    f'{A}.model.isLessThan(semver("1.0.0"))': "no such overload",
    f"{A}.cores": "the result is not a bool",
    f"{A}.cores / 0 == 1": "division by zero",
    f'quantity({A}.model) == quantity("1")': "is not a quantity",
    f"{A}.?missing.value() == 1": "optional.none() dereference",
}
