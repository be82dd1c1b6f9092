"""Assessing the accuracy of a class map, and drawing a stratified sample for that purpose."""
