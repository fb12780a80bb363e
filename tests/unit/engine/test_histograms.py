from prometheus_client import CollectorRegistry, Histogram

from kuberth.engine.metrics import Metrics, exponential_buckets


def test_a_histogram_has_the_samples_that_the_clients_own_would():
    name, metrics, registry = "scheduler_permit_wait_duration_seconds", Metrics(), CollectorRegistry()
    expected = Histogram(name, "", ["result"], registry=registry, buckets=exponential_buckets(0.001, 2, 15))
    for result, seconds in [("a", 0), ("a", 0.001), ("a", 0.0011), ("b", 0.004), ("a", 16.384), ("b", 99)]:
        metrics.permit_wait_duration(result).observe(seconds)
        expected.labels(result).observe(seconds)

    def samples(registry):
        [family] = [each for each in registry.collect() if each.name == name]
        return [each for each in family.samples if not each.name.endswith("_created")]

    assert samples(metrics.registry) == samples(registry)
