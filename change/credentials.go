package change

import (
	"regexp"
	"strings"
	"sync"
)

var credentialName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)(^|[._-])(secret|password|token|credentials?|(access|account|api|private|sse)[._-]key|connection[._-]string)($|\.|[_-](key|access|id))`)
})

// isCredential judges a table property by its name. Engines take a store's settings from there too.
func isCredential(key string) bool {
	return !strings.HasPrefix(key, "write.") && credentialName().MatchString(key) // those may end in a column's name
}
