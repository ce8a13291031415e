package history

// Upstream is the live source that an asset's rows are fetched from. It holds no credentials.
type Upstream struct {
	// Kind is arcgis, ogc, wfs, postgis or file.
	Kind string `json:"kind"`
	URL  string `json:"url"`
	// Layer names a table, a feature type or a layer of a file. Query is SQL that gives the rows in place of a table.
	Layer string `json:"layer,omitempty"`
	Query string `json:"query,omitempty"`
	// PageSize, if set, is the most rows to ask a service for at once.
	PageSize int `json:"page_size,omitempty"`
	// Revision identifies the state of the source when the rows were fetched. It is empty if that is not known.
	Revision string `json:"revision,omitempty"`
}

// WithoutRevision returns a copy with no Revision, for rows that may no longer match the source. It returns nil if u is nil.
func (u *Upstream) WithoutRevision() *Upstream {
	if u == nil {
		return nil
	}
	plain := *u
	plain.Revision = ""
	return &plain
}

// Is reports whether both are the same source, at whatever revision, or both are nil.
func (u *Upstream) Is(other *Upstream) bool {
	if u == nil || other == nil {
		return u == other
	}
	return *u.WithoutRevision() == *other.WithoutRevision()
}
