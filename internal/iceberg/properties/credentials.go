package properties

import (
	"regexp"
	"strings"
	"sync"
)

var credentialName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)(^|[._-])(secret|password|token|credentials?|(access|account|api|private|sse)[._-]key|connection[._-]string)($|\.|[_-](key|access|id))`)
})

// IsCredential tells from its name whether a table property is a secret. Engines take a store's settings from there too.
func IsCredential(key string) bool {
	return !strings.HasPrefix(key, "write.") && credentialName().MatchString(key) // those may end in a column's name
}
