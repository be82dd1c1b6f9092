"""Changes to the project's layer tree."""

from typing import Any

from qgis.core import QgsProject


def add_layer_above(layer: Any, reference_layer: Any, *, visible: bool = True) -> None:
    """Add a layer to the project, with its legend collapsed.

    Args:
        layer: The layer to add.
        reference_layer: The layer directly below it, or None for the top of the tree.
        visible: Whether its node is checked.
    """
    project = QgsProject.instance()
    root = project.layerTreeRoot()
    reference_node = root.findLayer(reference_layer) if reference_layer else None
    project.addMapLayer(layer, False)
    if reference_node is None:
        node = root.insertLayer(0, layer)
    else:
        group = reference_node.parent()
        node = group.insertLayer(group.children().index(reference_node), layer)
    node.setExpanded(False)
    node.setItemVisibilityChecked(visible)


def set_layer_visible(layer: Any, visible: bool) -> bool:
    """Set the check box of `layer` to `visible`, and return whether that changed it.

    `layer` may be None, or absent from the tree.
    """
    node = QgsProject.instance().layerTreeRoot().findLayer(layer) if layer else None
    if node is None or node.itemVisibilityChecked() == visible:
        return False
    node.setItemVisibilityChecked(visible)
    return True
