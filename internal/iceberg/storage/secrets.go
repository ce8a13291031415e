package storage

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
)

// Mask is shown in place of a secret.
const Mask = "****"

// IsSecret guesses from its name whether a property or a query parameter is a secret. It errs towards hiding.
func IsSecret(key string) bool {
	key = strings.ToLower(key)
	endsIn := func(suffix string) bool { return strings.HasSuffix(key, suffix) }
	contains := func(word string) bool { return strings.Contains(key, word) }
	if strings.HasPrefix(key, "header.") {
		return key != "header.x-iceberg-access-delegation"
	}
	if slices.ContainsFunc([]string{"uri", "url", "endpoint", "path", "enabled", "expires-at", "-ms"}, endsIn) {
		return false
	}
	return key == "sig" || key == "pwd" || slices.ContainsFunc(
		[]string{"secret", "passw", "token", "credential", "key", "signature", "connection-string"}, contains)
}

// MaskURI hides the password and the secret query parameters of a URI. Other text is returned as it is.
func MaskURI(uri string) string {
	masked, _ := splitSecrets(uri)
	return masked
}

// splitSecrets works on the text, because a URI that does not parse must be masked too.
func splitSecrets(uri string) (masked string, secrets []string) {
	scheme, rest, ok := strings.Cut(uri, "://")
	if !ok || strings.HasPrefix(rest, "/") {
		return uri, nil
	}
	// A password may hold an unescaped '@', '/' or '?', so it runs to the last '@' that is not a parameter's.
	end := len(rest)
	if parsed, err := url.Parse(uri); err == nil && strings.Contains(parsed.RawQuery, "=") {
		end = strings.Index(rest, "?")
	}
	at := strings.LastIndex(rest[:end], "@")
	if user, password, ok := strings.Cut(rest[:max(at, 0)], ":"); ok && !strings.Contains(user, "/") {
		secrets = append(secrets, password)
		rest = user + ":" + Mask + rest[at:]
	}
	if path, query, ok := strings.Cut(rest, "?"); ok {
		parameters := strings.Split(query, "&")
		for i, parameter := range parameters {
			if key, value, ok := strings.Cut(parameter, "="); ok && IsSecret(key) {
				secrets = append(secrets, value)
				parameters[i] = key + "=" + Mask
			}
		}
		rest = path + "?" + strings.Join(parameters, "&")
	}
	return scheme + "://" + rest, secrets
}

// Redact returns err with every secret among props hidden from its message. Servers and drivers
// quote what they were sent, so each error from one passes through here.
func Redact(err error, props map[string]string) error {
	if err == nil {
		return nil
	}
	const shortest = 6 // hiding anything shorter would garble ordinary words
	var secrets, pairs []string
	for key, value := range props {
		masked, inside := splitSecrets(value)
		if IsSecret(key) {
			inside = append(secretParts(value), value)
		} else if masked != value {
			pairs = append(pairs, value, masked)
		}
		for _, secret := range inside {
			unescaped, _ := url.PathUnescape(secret)
			secrets = append(secrets, secret, url.QueryEscape(secret), unescaped)
		}
	}
	slices.SortFunc(secrets, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for _, secret := range secrets {
		if len(secret) >= shortest {
			pairs = append(pairs, secret, Mask)
		}
	}
	if text := strings.NewReplacer(pairs...).Replace(err.Error()); text != err.Error() {
		return &redactedError{text, err}
	}
	return err
}

// secretParts picks the secret out of "id:secret", "Bearer token", a SAS token or a connection string.
func secretParts(value string) []string {
	parts := []string{value[strings.LastIndexAny(value, ": ")+1:]}
	for _, field := range strings.FieldsFunc(value, func(r rune) bool { return r == '&' || r == ';' }) {
		if key, value, ok := strings.Cut(field, "="); ok && IsSecret(key) {
			parts = append(parts, value)
		}
	}
	return parts
}

type redactedError struct {
	text  string
	cause error
}

func (e *redactedError) Error() string { return e.text }
func (e *redactedError) Unwrap() error { return e.cause }
