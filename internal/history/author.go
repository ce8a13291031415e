package history

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"os/user"
	"strings"
	"sync"
)

type authorContextKey struct{}

// WithAuthor returns a context that sets the author of every version and rollback made with it.
func WithAuthor(ctx context.Context, author string) context.Context {
	return context.WithValue(ctx, authorContextKey{}, author)
}

// Author says who is making a version. It takes the first that is set of: the given name, the
// context's, FIRN_AUTHOR, Git's user, and the system's.
func Author(ctx context.Context, given string) string {
	inContext, _ := ctx.Value(authorContextKey{}).(string)
	for _, author := range []string{given, inContext, os.Getenv("FIRN_AUTHOR")} {
		if author = strings.TrimSpace(author); author != "" {
			return strings.ToValidUTF8(author, "\ufffd")
		}
	}
	return defaultAuthor()
}

// defaultAuthor is cached, because a run of migrations makes many versions.
var defaultAuthor = sync.OnceValue(func() string { return strings.ToValidUTF8(cmp.Or(gitUser(), systemUser()), "\ufffd") })

// gitUser is "Name <address>", or as much of that as Git has for the working directory.
func gitUser() string {
	out, _ := exec.Command("git", "config", "--get-regexp", `^user\.(name|email)$`).Output() // without Git there is no user
	values := map[string]string{}
	for line := range strings.Lines(string(out)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		values[key] = value
	}
	name, address := values["user.name"], values["user.email"]
	if name != "" && address != "" {
		return name + " <" + address + ">"
	}
	return name + address
}

func systemUser() string {
	if current, err := user.Current(); err == nil {
		return current.Username
	}
	return ""
}
