"""For each alert rule: series with which it fires, the labels that it then has, and series with which it does not."""

import yaml

SOURCE = 'job="gb10",instance="gateway"'
REPLICA, HALF = 'node="a",model="chat"', 'node="a",port="0",interface'
PLANNED = {'gb10_change_planned{node="a"}': "1x200"}
GIVEN_UP = {f'gb10_replica_state{{{REPLICA},state="gave_up"}}': "1x200"}
SILENT, NO_LINK = {'gb10_node_up{node="a"}': "0x200"}, {f'gb10_fabric_up{{{HALF}="one"}}': "0x200"}
SLOW = {'gb10_gpu_clock_hertz{node="a"}': "8e8x200", 'gb10_gpu_use_ratio{node="a"}': "0.96x200"}
ONE_HALF = {f'gb10_fabric_roce_bytes_total{{{HALF}="one"}}': "0+1e9x200"}
OTHER_HALF = f'gb10_fabric_roce_bytes_total{{{HALF}="other"}}'


def share(name, whole, labels, percent):
    return {f"gb10_{name}{{{labels}}}": f"{percent}x200", f"gb10_{whole}{{{labels}}}": "100x200"}


def memory(percent):
    return share("memory_available_bytes", "memory_size_bytes", 'node="a"', percent)


def disk(percent):
    return share("disk_free_bytes", "disk_size_bytes", 'node="a",mount="/"', percent)


def ends_in(days):
    return {'gb10_certificate_end_timestamp_seconds{node="a"}': f"{days * 86400}x200"}


def restarts(values):
    return {f"gb10_replica_restarts_total{{{REPLICA}}}": values}


CASES = {
    "ModelDown": (
        [GIVEN_UP, GIVEN_UP | {'gb10_change_planned{node="a"}': "0x50 1x150"}],  # a change resolves nothing
        REPLICA,
        [GIVEN_UP | PLANNED, {f'gb10_replica_state{{{REPLICA},state="stopped"}}': "1x200"}],
    ),
    "ModelGivenUp": ([GIVEN_UP | PLANNED], REPLICA, [{f'gb10_replica_state{{{REPLICA},state="down"}}': "1x200"}]),
    "RestartLoop": ([restarts("4x50 5x20 6x20 7x110")], REPLICA, [restarts("4x50 5x20 6x130")]),
    "NodeSilent": ([SILENT], 'node="a"', [SILENT | PLANNED, {'gb10_node_up{node="a"}': "1x178 0 1x20"}]),
    "MemoryNearlyGone": ([memory(2)], 'node="a"', [memory(5)]),
    "ClockStuck": (
        [SLOW, SLOW | {'gb10_gpu_clock_limit_hertz{node="a"}': "2.2e9x200"}],
        'node="a"',
        [SLOW | {'gb10_gpu_use_ratio{node="a"}': "0x200"}, SLOW | {'gb10_gpu_clock_limit_hertz{node="a"}': "8e8x200"}],
    ),
    "FabricDown": (
        [NO_LINK | {f'gb10_fabric_up{{{HALF}="other"}}': "1x200"}],
        'node="a",port="0"',
        [NO_LINK | PLANNED],
    ),
    "FabricHalfIdle": (
        [ONE_HALF | {OTHER_HALF: "0x200"}],
        f'{HALF}="other"',
        [ONE_HALF | {OTHER_HALF: "0+9e8x200"}, {OTHER_HALF: "0x200"}],
    ),
    "DiskNearlyFull": ([disk(4)], 'node="a",mount="/"', [disk(6)]),
    "CertificateEnding": ([ends_in(13)], 'node="a"', [ends_in(15)]),
    "MetricsSilent": ([{"up{}": "0x200"}], "", [{"up{}": "1x200"}]),
}


def _test(name, series, labels):
    labelled = f'ALERTS{{alertname="{name}",alertstate="firing",{SOURCE},{labels}}}'
    query = {"expr": f'ALERTS{{alertname="{name}",alertstate="firing"}}', "eval_time": "30m"}
    return {
        "interval": "10s",
        "input_series": [{"series": key.replace("{", f"{{{SOURCE},"), "values": each} for key, each in series.items()],
        "promql_expr_test": [query | {"exp_samples": [] if labels is None else [{"labels": labelled, "value": 1}]}],
    }


def for_promtool(rule_file):
    tests = [_test(name, series, labels) for name, (firing, labels, _) in CASES.items() for series in firing]
    tests += [_test(name, series, None) for name, (_, _, quiet) in CASES.items() for series in quiet]
    return yaml.safe_dump({"rule_files": [rule_file], "evaluation_interval": "10s", "tests": tests})
