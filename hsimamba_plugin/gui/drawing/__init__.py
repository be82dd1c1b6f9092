"""Map tools that draw polygons, and the toolbar that the Train and Finish pages share."""
