package properties

const (
	// VersionKey, in a snapshot's summary, makes it a version of a collection.
	VersionKey = "portolake.version"
	// BranchVersionKey does so on a branch other than main, whose versions have no numbers.
	BranchVersionKey = "firn.branch-version"
	// MigrationPrefix, with a namespace, is the property in which a table notes the last migration that changed it.
	MigrationPrefix = "firn.migration."
)
