from fast_disks import FastDisks

from kuberth.testing import node, pod, schedule

NODES = [node("a", labels={"disk": "hdd"}), node("b", labels={"disk": "ssd"}), node("c", labels={"disk": "nvme"})]
DATABASE = pod("db", labels={"role": "database"})


def test_the_fastest_disk_wins():
    result = schedule(NODES, DATABASE, plugins=[FastDisks])
    assert result.placements == {"db": "c"}
    assert result.rejections["db"] == {"a": "node(s) had a slow disk"}
    assert result.scores["db"]["FastDisks"] == {"b": 50, "c": 100}


def test_args_say_what_is_fast():
    result = schedule(NODES, DATABASE, plugins=[FastDisks], args={"FastDisks": {"scores": {"optane": 100}}})
    assert "3 node(s) had a slow disk" in result.reasons["db"]


def test_a_database_waits_for_a_fast_disk(kuberth_cluster):
    kuberth_cluster.add(NODES[0], DATABASE)
    kuberth_cluster.run([FastDisks])
    assert "1 node(s) had a slow disk" in kuberth_cluster.wait_pending("db")
    kuberth_cluster.patch("Node", "a", {"metadata": {"labels": {"disk": "ssd"}}})
    assert kuberth_cluster.wait_bound("db") == "a"
