"""Every preset and every op, worst ratio first."""

import math

from headline import COLUMNS
from peer_ops import op_peers
from peer_presets import PRESET_PEERS
from photos import as_samples
from race import BATCH_SIZE, fastest_peer, race, through_loader
from timing import number, print_table, times
from workloads import CLIP_FRAMES, MOVING_OPS, OP_TARGETS, op_step

# Larger outputs come in smaller batches, as they do in training: about 50 MB at most.
OP_BATCH_SIZES = {32: BATCH_SIZE, 224: BATCH_SIZE, 1024: 4}
PRESET_BATCH_SIZES = {
    **dict.fromkeys(["simclr_views", "moco"], 32),
    **dict.fromkeys(["dino", "segmentation"], 16),
    **dict.fromkeys(["yolo", "yolo_eval"], 8),
    **dict.fromkeys(["ssd", "large_scale_jitter"], 4),
}


def preset_timer(server, samples, preset):
    batch_size = PRESET_BATCH_SIZES.get(preset, BATCH_SIZE)
    return through_loader(server, samples, preset, batch_size, CLIP_FRAMES if preset == "video" else None)


def preset_row(bench, preset):
    samples = bench.photos.for_preset(preset)
    # A clip is one photo repeated, for the peer too.
    frames = [sample for sample in samples for _ in range(CLIP_FRAMES if preset == "video" else 1)]
    best = fastest_peer(
        PRESET_PEERS[preset](), frames, PRESET_BATCH_SIZES.get(preset, BATCH_SIZE), bench.quick.trial
    )
    ours = [preset_timer(server, samples, preset) for server in (bench.server(), bench.server(cpu="avx2"))]
    rate, avx2, peer = race([*ours, best.timer], bench.quick)
    return rate / peer, (
        f"`{preset}`",
        number(rate),
        number(peer),
        best.name,
        times(rate / peer),
        times(avx2 / peer),
    )


def worst_first(rows):
    for _, row in sorted(rows):
        yield row


def presets(bench):
    rows = (preset_row(bench, preset) for preset in bench.client.presets() if bench.wants(preset))
    columns = ["Preset, from decoded photos", *COLUMNS, "With AVX2 only"]
    print_table("Presets", columns, worst_first(rows))


def op_cell(bench, name, side):
    samples, batch_size = (
        as_samples(bench.photos.resized(side, side), OP_TARGETS.get(name)),
        OP_BATCH_SIZES[side],
    )
    rate = through_loader(bench.server(), samples, [op_step(name, side)], batch_size)(bench.quick.trial)
    peers = op_peers(name, side)
    if not peers:
        return math.inf, f"{number(rate)}, no peer"
    best = fastest_peer(peers, samples, batch_size, bench.quick.trial)
    return rate / best.trial_rate, f"{number(rate)}, {times(rate / best.trial_rate)} {best.peer.name}"


def op_row(bench, name):
    cells = {side: op_cell(bench, name, side) for side in bench.sides}
    worst = min(ratio for side, (ratio, _) in cells.items() if side > 32 or len(cells) == 1)
    return worst, (f"`{name}`", *(text for _, text in cells.values()))


def ops(bench):
    names = [op["name"] for op in bench.client.ops() if bench.wants(op["name"])]
    columns = ["Op", *(f"{side:,} pixels" for side in bench.sides)]
    for title, moving in ("Ops", False), ("Ops that only move or invert pixels", True):
        rows = (op_row(bench, name) for name in names if (name in MOVING_OPS) == moving)
        print_table(title, columns, worst_first(rows))
