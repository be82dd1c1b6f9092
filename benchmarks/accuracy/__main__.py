"""Measure the product's accuracy on public scenes.

Without arguments, this reproduces the accuracy figures of the README. With --option or --set, it
prints the change against the stored results of the default configuration.
"""

import argparse
import json
from typing import Any

from .experiments import classification, estimate, library, reuse, suggestions, target
from .product import Configuration

README_EXPERIMENTS = [classification.MAP, estimate.ESTIMATE, reuse.REUSE]
EXPERIMENTS = {
    experiment.name: experiment
    for experiment in [
        *README_EXPERIMENTS,
        classification.SPLITS,
        classification.STACK,
        target.TARGET,
        library.LIBRARY,
        suggestions.SUGGESTIONS,
    ]
}


def parse_assignment(text: str) -> tuple[str, Any]:
    """Split "KEY=VALUE", where the value is JSON or else a plain string."""
    key, value = text.split("=", 1)
    try:
        return key, json.loads(value)
    except json.JSONDecodeError:
        return key, value


def main() -> None:
    """Run the experiments that the command line selects."""
    parser = argparse.ArgumentParser("python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("experiments", nargs="*", choices=list(EXPERIMENTS))
    parser.add_argument("--scenes", nargs="+", help="run on these scenes only")
    parser.add_argument("--seeds", type=int, help="the number of seeds per scene")
    assignments: dict[str, Any] = {"type": parse_assignment, "action": "append", "default": []}
    parser.add_argument("--option", **assignments, help="a training option, such as detail=fine")
    parser.add_argument("--set", **assignments, help="a TrainingConfig field, as DOTTED.KEY=VALUE")
    parser.add_argument("--save", action="store_true", help="store the results as the reference")
    parser.add_argument("--stored", action="store_true", help="print the stored results and exit")
    arguments = parser.parse_args()
    configuration = Configuration(dict(arguments.option), dict(arguments.set))
    if arguments.save and (arguments.scenes or not configuration.is_default):
        parser.error("--save stores complete default runs; omit --scenes, --option and --set")

    for experiment in [EXPERIMENTS[name] for name in arguments.experiments] or README_EXPERIMENTS:
        if arguments.stored:
            experiment.print_summary(experiment.load_results())
            continue
        scene_names = [scene.name for scene in experiment.scenes]
        selected_names = arguments.scenes or scene_names
        if unknown_names := set(selected_names) - set(scene_names):
            parser.error(f"{experiment.name} has no scene {unknown_names}; it has {scene_names}")
        scenes = [scene for scene in experiment.scenes if scene.name in selected_names]
        results = experiment.run(scenes, arguments.seeds or experiment.seed_count, configuration)
        if arguments.save:
            experiment.save_results(results)
        if configuration.is_default:
            experiment.print_summary(results)
        else:
            experiment.print_ablation(results)


if __name__ == "__main__":
    main()
