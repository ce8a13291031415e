// Package credentials finds a host's secrets in the environment. Each variable is named for one host and port, so a source
// that someone else recorded cannot obtain the secrets of another host.
package credentials

import (
	"os"
	"regexp"
	"strings"
)

// The kinds of secret.
const (
	Token = "TOKEN" // a bearer token
	Login = "LOGIN" // user:password
	Query = "QUERY" // parameters to add to each request, such as api_key=...
)

// Variable names the variable that holds a kind of secret. The port is "" if it is the usual one.
// It is "" for a host whose name could not be told from another's.
func Variable(kind, host, port string) string {
	if !regexp.MustCompile(`^(?i)[a-z0-9]+((\.|-+)[a-z0-9]+)*$`).MatchString(host) {
		return ""
	}
	name := "FIRN_" + kind + "_" + strings.NewReplacer(".", "_", "-", "__").Replace(strings.ToUpper(host))
	if port != "" {
		name += "_" + port
	}
	return name
}

// Find returns a secret, or "".
func Find(kind, host, port string) string { return os.Getenv(Variable(kind, host, port)) }
