"""Rivers that run downhill.

River cells are a few percent of a DEM, so their levels are found in memory, between two passes over the tiles.

    position    A place on a line, as the number of its vertex plus the share of the way to the next.
    visit       A line's entering a cell, or leaving the grid.
    junction    A place where lines end or meet.
    reach       The part of a line from one junction to the next.
    node        A river cell, or a place outside the grid that carries a level on.
    step        The way from a node to the next.

There are two graphs. That of the junctions decides the directions, and that of the nodes carries the levels.

1. **Trace** (`network.py`). Walk each line through its cells, and number the distinct ones row by row. Meanwhile find
   the junctions. Splitting the visits at those gives the reaches.
2. **Read** the DEM under the river cells (`levels.py`), in the tiles that have any.
3. **Direct** (`directions.py`). Join the reaches into chains, and give each a vote from its drawing and its terrain.
   Every junction then takes the way to the sea that overrules the least, which is a minimum arborescence.
4. **Level** (`levels.py`). Collapse the nodes that flow round in a circle, which puts all in order. 'cut' is one sweep
   downstream. 'fit' is isotonic regression with mergeable heaps, followed by that sweep. With a least slope, a last
   sweep over the rounded levels makes every step fall as it is stored.
5. **Paint** (`channels.py`). A task gets its tile's river cells with their levels, and the lines, polygons and further
   river cells that its channels and water need. It writes only the cells that change.

Nothing before the last step knows of tiles, and ties go by coordinates or to the lower level. So neither the tiling nor
the order of the features changes a cell.
"""
