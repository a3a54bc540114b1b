"""Scans, exchanges, loads and stores beside CUB, and the examples built on them beside torch."""

from benchmarks.collectives import exchanges, moves, rows, scans, tiles

PARTS = {
    "scans": scans.run,
    "exchanges": exchanges.run,
    "moves": moves.run,
    "tiles": tiles.run,
    "softmax": rows.run_softmax,
    "layer_norm": rows.run_layer_norm,
    "cross_entropy": rows.run_cross_entropy,
}
