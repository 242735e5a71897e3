"""The commands that are modules of this package, each with its summary."""

OWN_COMMANDS = {
    "demo": "see a ping-pong kernel timed, and a missing flag found",
    "run": "simulate a kernel: values, time and findings",
    "check": "check the synchronisation and memory use of kernels or of a saved timeline",
    "advise": "say what would make a kernel faster, and by how much",
    "sweep": "try many block sizes, grids, options, targets or hardware figures, and pick the best",
    "diff": "say what changed between two saved timelines",
    "export": "turn a saved timeline into traces, msprof tables and figures",
    "view": "write a saved timeline's report.html, and open it",
    "validate": "score the simulator against a folder of measurements",
    "calibrate": "refit a target's figures to your own profile",
    "targets": "list the targets, or show one's figures and their sources",
    "plugins": "list the plugins, or start a new one",
}
