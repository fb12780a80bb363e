"""A plugin's source in the chart's values."""

import pytest
import yaml

from kuberth.testing import node, pod
from tests.support.guide import EXAMPLES
from tests.support.helm import HelmError, Release, render

SOURCE = (EXAMPLES / "fast_disks.py").read_text()
VALUES = yaml.safe_load((EXAMPLES / "values.yaml").read_text())


def test_a_release_runs_the_plugin_in_its_values_and_rolls_when_it_changes(cluster):
    cluster.add(node("slow", "64"), node("fast", labels={"disk": "ssd"}), pod("db", "3", labels={"role": "database"}))
    plugins = {"fast_disks": f"import shared_words\n{SOURCE}", "shared_words": "WORD = 1\n"}
    with Release(cluster, namespace="own-plugins", plugins=plugins, **VALUES) as release:
        release.start()
        assert cluster.wait_bound("db") == "fast"
        before = release.pod_template
        release.upgrade(plugins=plugins | {"shared_words": "WORD = 2\n"}, **VALUES)
        assert release.pod_template != before


def test_the_source_arrives_byte_for_byte():
    source = '\ufeff  # caf\xe9\r\nif x:\r\n\tf"{{ .Values }} \\n"  \n---\n\n'
    assert render(plugins={"on": source})["ConfigMap", "kuberth-plugins"]["data"] == {"on.py": source}


@pytest.mark.parametrize(
    ("plugins", "message"),
    [
        ({"fast-disks.py": SOURCE}, "'fast-disks.py' not allowed"),
        ({"fast_disks": "fast_disks.py"}, "/plugins/fast_disks"),
    ],
)
def test_a_file_name_is_neither_a_module_nor_its_source(plugins, message):
    with pytest.raises(HelmError, match=message):
        render(plugins=plugins)
