package shapefile

// SidecarSuffixes follow the stem of a Shapefile: its other parts, then the indexes and notes that GIS programs add.
var SidecarSuffixes = []string{".shx", ".dbf", ".prj", ".cpg", ".shp.xml", ".qpj", ".qmd", ".qix", ".sbn", ".sbx", ".fbn", ".fbx", ".ain", ".aih", ".ixs", ".mxs"}
