from kuberth.sandbox.control_plane import ControlPlane
from kuberth.sandbox.manifests import node, pod


def test_a_control_plane_starts_with_what_another_saved_and_leaves_that_unchanged(tmp_path):
    def content():
        return {file: hash(file.read_bytes()) for file in saved.rglob("*") if file.is_file()}

    saved = tmp_path / "saved"
    with ControlPlane() as first:
        created = first.client.create(node("kept"))
        first.save(saved)
    before = content()
    with ControlPlane(saved=saved) as second:
        assert second.client.get("Node", "kept") == created
        assert second.client.create(pod("admitted"))["spec"]["serviceAccountName"] == "default"
    assert content() == before
