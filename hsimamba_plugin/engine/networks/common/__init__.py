"""The parts that all networks share: base classes, novelty and target detection, scene model."""
