package change

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/firn/firn/internal/suggest"
)

// This file has the contractReader's helpers for YAML mappings, lists and scalars. Every error gets a line number.

const commaAdvice = "; inside { } or [ ], put quotes round a value that holds a comma"

// synonyms are other names for keys, from ctx and from Iceberg's metadata.
var synonyms = [][2]string{{"partition_spec", "partitioning"}, {"source", "column"}, {"source_column", "column"}}

// syntaxError adds the likely cause of an error whose message from the parser is misleading.
func syntaxError(err error, text string) *ContractError {
	fault := &ContractError{Reason: "it is not valid YAML: " + strings.TrimPrefix(err.Error(), "yaml: ")}
	for i, line := range strings.Split(text, "\n") {
		switch start := strings.TrimLeft(line, " "); {
		case strings.HasPrefix(start, "\t"):
			fault.Reason += fmt.Sprintf("; line %d is indented with a tab, and YAML takes only spaces", i+1)
		case strings.HasPrefix(start, "```"):
			fault.Reason += fmt.Sprintf("; remove the Markdown fence on line %d", i+1)
		case strings.Contains(line, "\u00a0"):
			fault.Reason += fmt.Sprintf("; line %d has a non-breaking space, so type a plain one", i+1)
		default:
			continue
		}
		break
	}
	return fault
}

func isNull(n *yaml.Node) bool { return n.ShortTag() == "!!null" }

func unalias(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// entries visits each key of a mapping once, those merged in with "<<" included.
func (r *contractReader) entries(n *yaml.Node, what string, canonical func(string) string, visit func(key, value *yaml.Node)) {
	owners := map[string]*yaml.Node{}
	for queue := []*yaml.Node{n}; len(queue) > 0 && r.err == nil; queue = queue[1:] {
		mapping := unalias(queue[0])
		if r.keys += 1 + len(mapping.Content)/2; r.keys > maxContractKeys {
			r.fail(n, "it has more than the limit of %d keys", maxContractKeys)
		}
		if mapping.Kind != yaml.MappingNode {
			r.fail(mapping, "%s must be a mapping of keys to values", what)
		}
		for i := 0; i < len(mapping.Content) && r.err == nil; i += 2 {
			key, value := unalias(mapping.Content[i]), unalias(mapping.Content[i+1])
			switch name := canonical(r.scalar(key, "a key")); {
			case key.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
				queue, r.keys = append(queue, value.Content...), r.keys+len(value.Content)
			case key.ShortTag() == "!!merge":
				queue = append(queue, value)
			case owners[name] == nil:
				owners[name] = mapping
				visit(key, value)
			case mapping == n:
				r.fail(key, "key %q is given twice", key.Value)
			}
		}
	}
}

// mapping returns the values of the known keys, and refuses others except those that start with "x-".
func (r *contractReader) mapping(n *yaml.Node, what string, known ...string) map[string]*yaml.Node {
	canonical := func(key string) string {
		key = strings.ReplaceAll(strings.ReplaceAll(strings.ToLower(key), "-", "_"), " ", "_")
		if at := slices.IndexFunc(synonyms, func(s [2]string) bool { return s[0] == key }); at >= 0 {
			return synonyms[at][1]
		}
		return key
	}
	values := map[string]*yaml.Node{}
	r.entries(n, what, canonical, func(key, value *yaml.Node) {
		switch name := canonical(key.Value); {
		case slices.Contains(known, name):
			values[name] = value
		case strings.HasPrefix(name, "x_"):
		case n.Style == yaml.FlowStyle && strings.ContainsAny(name, ")>"):
			r.fail(key, "unknown key %q%s", key.Value, commaAdvice)
		case suggest.Hint(name, known) != "":
			r.fail(key, "unknown key %q%s", key.Value, suggest.Hint(name, known))
		default:
			r.fail(key, "unknown key %q; %s takes %s, and keys of your own that start with x-", key.Value, what, strings.Join(known, ", "))
		}
	})
	return values
}

// needed returns the value of a required key. If the key is missing, it returns the mapping itself.
func (r *contractReader) needed(mapping *yaml.Node, values map[string]*yaml.Node, key, what string) *yaml.Node {
	if values[key] == nil {
		r.fail(mapping, "%s has no %s", what, key)
		return mapping
	}
	return values[key]
}

// listOf returns nil for an absent list, and an empty slice for an empty one.
func listOf[T any](r *contractReader, n *yaml.Node, what string, read func(*yaml.Node) T) []T {
	if n == nil {
		return nil
	}
	if n.Kind != yaml.SequenceNode {
		r.fail(n, `%s must be a list: start each entry with "- ", or write [] for none`, what)
	}
	items := []T{}
	for i := 0; i < len(n.Content) && r.err == nil; i++ {
		items = append(items, read(unalias(n.Content[i])))
	}
	return items
}

// scalar returns a value as it was typed, so that a name such as no or 007 stays text.
func (r *contractReader) scalar(n *yaml.Node, what string) string {
	if n.Kind != yaml.ScalarNode {
		r.fail(n, "%s must be text", what)
	}
	return n.Value
}

func (r *contractReader) text(n *yaml.Node, what string) string {
	text := r.scalar(n, what)
	if text == "" || isNull(n) {
		r.fail(n, "%s is empty", what)
	}
	return text
}

// boolean reads YAML 1.1's spellings, as iceberg-ops does. It returns nil for an absent key.
func (r *contractReader) boolean(n *yaml.Node, what string) *bool {
	if n == nil {
		return nil
	}
	at := slices.Index([]string{"true", "yes", "on", "false", "no", "off"}, strings.ToLower(n.Value))
	if at < 0 || n.Style&^yaml.TaggedStyle != 0 {
		r.fail(n, "%s must be true or false, without quotes", what)
	}
	return new(at < 3)
}

func parsed[T any](r *contractReader, at *yaml.Node, text string, parse func(string) (T, error)) T {
	value, err := parse(text)
	if err != nil {
		r.fail(at, "%v", err)
	}
	return value
}
