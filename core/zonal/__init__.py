"""Zonal statistics: cells grouped by zones and label rasters, straight into a sparse table.

A *group* is a combination of a zone and labels that occurs, and so a row of the table. The values never decide which
cells take part.

`plan.py` checks the parameters, with a file for each subject: `inputs`, `names`, `bands`, `formulas`, `dates`, `grid`,
`zones`, `groupers`, `group_layer`, `weights` and `layout`. `run.py` then has each tile rasterized (`rasterize`) and
summarised (`tiles`), the groups rolled up (`subtotals`), and those made into a `table`.
"""
