"""Credentials that rotate, and permissions that are missing."""

import json

import pytest
from structlog.testing import capture_logs

from kuberth.sandbox.manifests import node, pod
from tests.faults.checks import assert_settled
from tests.faults.observing import wait_ready, wait_unready
from tests.faults.proxy import BINDS, EVERYTHING, answer
from tests.support.waiting import eventually

RBAC = "rbac.authorization.k8s.io"


@pytest.fixture
def account(cluster, request):
    """`account(verb, resource)` gives the token of an account that may do all that Kuberth does, except that."""
    name = f"limited-{abs(hash(request.node.name))}"

    def create(verb="", resource=""):
        kinds = ("pods", "pods/binding", "pods/status", "nodes", "events", "leases")
        verbs = ("get", "list", "watch", "create", "update", "patch", "delete")
        rules = [
            {"apiGroups": ["*"], "resources": [kind], "verbs": [v for v in verbs if (v, kind) != (verb, resource)]}
            for kind in kinds
        ]
        others = ["namespaces", "services", "replicationcontrollers", "persistentvolumes", "persistentvolumeclaims"]
        rules.append({"apiGroups": [""], "resources": others, "verbs": ["list", "watch"]})
        groups = ["apps", "policy", "storage.k8s.io", "resource.k8s.io", "scheduling.k8s.io"]
        rules.append({"apiGroups": groups, "resources": ["*"], "verbs": ["list", "watch"]})
        role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": name}
        subject = {"kind": "ServiceAccount", "name": name, "namespace": "default"}
        named = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": name}}
        cluster.add(
            named | {"apiVersion": "v1", "kind": "ServiceAccount"},
            named | {"kind": "ClusterRole", "rules": rules},
            named | {"kind": "ClusterRoleBinding", "roleRef": role, "subjects": [subject]},
        )
        path = cluster.path("ServiceAccount", name, subresource="token")
        return cluster.request("POST", path, {"spec": {}})["status"]["token"]

    def grant_all():
        everything = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}
        cluster.patch("ClusterRole", name, {"rules": [everything]})

    create.grant_all = grant_all
    return create


def token_file(folder):
    return {"tokenFile": str(folder / "token")}, lambda token: (folder / "token").write_text(token + "\n")


def exec_plugin(folder):
    version = "client.authentication.k8s.io/v1"

    def issue(token):
        (folder / "reply").write_text(
            json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}})
        )

    return {"exec": {"apiVersion": version, "command": "cat", "args": [str(folder / "reply")]}}, issue


@pytest.mark.parametrize("source", [token_file, exec_plugin])
def test_rotation(cluster, proxy, proxied, account, tmp_path, source):
    old, new = account(), cluster.plane.token
    user, issue = source(tmp_path)
    issue(old)
    cluster.add(node("n1"))
    daemon = proxied(user=user)
    daemon.call(lambda: daemon.engine.port.client)

    async def revoke(exchange):
        """The server would go on accepting a revoked token from its cache for ten seconds."""
        if exchange.headers["Authorization"] == f"Bearer {old}":
            exchange.headers["Authorization"] = "Bearer revoked"
        return await exchange.forward()

    issue(new)
    proxy.on(EVERYTHING, revoke)
    cluster.add(pod("web"))
    cluster.wait_bound("web")
    assert any(each.status == 401 for each in proxy.seen(EVERYTHING))
    assert not cluster.events("web", "FailedScheduling")
    assert daemon.call(lambda: daemon.engine.port.client.configuration.api_key["BearerToken"]).split()[-1] == new
    assert_settled(cluster, daemon)


def test_a_token_that_stays_invalid_is_shown_until_it_is_replaced(cluster, proxied, tmp_path):
    user, issue = token_file(tmp_path)
    issue("expired")
    cluster.add(node("n1"), pod("web"))
    daemon = proxied(user=user, synced=False)
    wait_unready(daemon, "watch/pods", "Unauthorized")
    issue(cluster.plane.token)
    assert_settled(cluster, daemon)


@pytest.mark.parametrize(("verb", "resource"), [("list", "nodes"), ("watch", "pods"), ("create", "leases")])
def test_readiness_names_a_missing_permission(cluster, proxied, account, verb, resource):
    cluster.add(node("n1"), pod("web"))
    election = {"resourceName": f"no-{verb}", "retryPeriod": "200ms"}
    daemon = proxied(user={"token": account(verb, resource)}, synced=False, leaderElection=election)
    wait_unready(daemon, f'cannot {verb} resource "{resource}"')
    account.grant_all()
    wait_ready(daemon)
    assert_settled(cluster, daemon)


def test_the_pod_names_a_missing_permission_to_bind(cluster, proxied, account):
    cluster.add(node("n1"), pod("web"))
    daemon = proxied(user={"token": account("create", "pods/binding")})
    cluster.wait_pending("web", 'cannot create resource "pods/binding"')
    account.grant_all()
    assert_settled(cluster, daemon)


@pytest.mark.parametrize(("verb", "resource"), [("create", "events"), ("patch", "pods/status"), ("get", "pods")])
def test_the_log_names_a_missing_permission(cluster, proxy, proxied, account, verb, resource):
    """The last two are needed to settle a bind, whose room would otherwise stay held with no word of why."""
    cluster.add(node("n1"), pod("web"))
    proxy.on(BINDS, answer(503), times=1)
    with capture_logs() as records:
        daemon = proxied(user={"token": account(verb, resource)})
        missing = f'cannot {verb} resource "{resource}"'
        eventually(lambda: any(missing in each.get("error", "") for each in records), missing)
    account.grant_all()
    assert_settled(cluster, daemon)
