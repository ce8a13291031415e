package properties

import "strings"

const (
	// VersionKey, in a snapshot's summary, makes it a version of a collection.
	VersionKey = "portolake.version"
	// BranchVersionKey does so on a branch other than main, whose versions have no numbers.
	BranchVersionKey = "firn.branch-version"
	// MigrationPrefix, with a namespace, is the property in which a table notes the last migration that changed it.
	MigrationPrefix = "firn.migration."
)

// WasMigrated reports whether a migration has ever changed a table, even one that has since been rolled back.
func WasMigrated(properties map[string]string) bool {
	for key := range properties {
		if strings.HasPrefix(key, MigrationPrefix) {
			return true
		}
	}
	return false
}
