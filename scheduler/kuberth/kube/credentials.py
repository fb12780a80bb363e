"""Where the API server is and how to sign in, read by the official client and handed to aiohttp."""

import os
import ssl
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from kubernetes import config
from kubernetes.client.configuration import Configuration

from kuberth.config.errors import InputError


@dataclass(frozen=True)
class Credentials:
    configuration: Configuration
    authorization: str | None
    tls: ssl.SSLContext


def load_credentials(kubeconfig: str) -> Credentials:
    """From `kubeconfig`, or if that is empty: KUBECONFIG, the pod's service account, ~/.kube/config.

    This blocks while an exec plugin runs. It raises InputError.
    """
    kubeconfig = kubeconfig or os.environ.get("KUBECONFIG", "")
    in_cluster = not kubeconfig and "KUBERNETES_SERVICE_HOST" in os.environ
    kubeconfig = kubeconfig or str(Path.home() / ".kube" / "config")
    if not in_cluster and not any(Path(each).expanduser().exists() for each in kubeconfig.split(os.pathsep)):
        raise InputError("no such kubeconfig; name one with --kubeconfig or KUBECONFIG", kubeconfig)

    configuration = Configuration()
    try:
        if in_cluster:
            config.load_incluster_config(configuration)
        else:
            config.load_kube_config(kubeconfig, client_configuration=configuration, persist_config=False)
        files = (configuration.ssl_ca_cert, configuration.cert_file, configuration.key_file)
        contents = tuple(Path(file).read_bytes() for file in files if file)
        tls = _tls_context(*files, configuration.verify_ssl, contents)
    except Exception as error:  # the loader lets through whatever a malformed file trips over
        source = "the pod's service account" if in_cluster else kubeconfig
        raise InputError(f"not usable as credentials: {_describe(error)}", source) from None
    token = configuration.api_key.get("BearerToken")
    return Credentials(configuration, token.strip() if token else None, tls)


@lru_cache(maxsize=4)
def _tls_context(ca: str | None, cert: str | None, key: str | None, verify: bool, contents: object) -> ssl.SSLContext:
    """Cached on the files' `contents`: a new context means new connections, so only rotation should make one."""
    context = ssl.create_default_context(cafile=ca)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # many cluster CAs lack extensions that Python 3.13 demands
    if not verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if cert:
        context.load_cert_chain(cert, key)
    return context


def _describe(error: Exception) -> str:
    """A YAML error quotes the lines around it, which here may hold a token."""
    mark = getattr(error, "problem_mark", None)
    return f"line {mark.line + 1}: {getattr(error, 'problem', '')}" if mark else str(error)
