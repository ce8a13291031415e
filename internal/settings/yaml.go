package settings

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// config is config.yaml. A dotted key may be written flat or nested.
type config struct {
	document yaml.Node
	preamble []byte // the text of a file that holds only comments, which the parser drops
}

func readConfig(path string) (*config, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	c := &config{}
	if err := yaml.Unmarshal(text, &c.document); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if len(c.document.Content) == 0 || c.top().Tag == "!!null" {
		if len(c.document.Content) == 0 && len(text) > 0 {
			c.preamble = append(bytes.TrimSpace(text), '\n')
		}
		c.document = yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{{Kind: yaml.MappingNode}}}
	}
	if c.top().Kind != yaml.MappingNode {
		return nil, fmt.Errorf("%s: expected `key: value` lines", path)
	}
	return c, nil
}

func (c *config) top() *yaml.Node { return c.document.Content[0] }

// section returns the mapping that holds a collection's settings, or the project's.
func (c *config) section(collection string, create bool) *yaml.Node {
	node := c.top()
	if collection == "" {
		return node
	}
	for _, key := range []string{collectionsKey, collection} {
		next := member(node, key)
		switch {
		case next != nil && next.Kind == yaml.MappingNode:
		case !create:
			return &yaml.Node{Kind: yaml.MappingNode}
		default:
			next = &yaml.Node{Kind: yaml.MappingNode}
			setMember(node, key, next)
		}
		node = next
	}
	return node
}

func (c *config) values(collection string) map[string]string {
	values := map[string]string{}
	eachSetting(c.section(collection, false), "", func(key string, mapping *yaml.Node, i int) {
		value := cmp.Or(mapping.Content[i+1].Alias, mapping.Content[i+1])
		if value.Kind == yaml.SequenceNode {
			var items []string
			for _, item := range value.Content {
				items = append(items, item.Value)
			}
			values[key] = strings.Join(items, ",")
		} else if value.Tag != "!!null" {
			values[key] = value.Value
		}
	})
	return values
}

func (c *config) set(collection, key, value string) {
	section, node := c.section(collection, true), textNode(value)
	if mapping, i := findSetting(section, key); mapping != nil {
		node.LineComment = mapping.Content[i+1].LineComment
		mapping.Content[i+1] = node
		return
	}
	section.Style = 0
	setMember(section, key, node)
}

func (c *config) unset(collection, key string) bool {
	mapping, i := findSetting(c.section(collection, false), key)
	if mapping != nil {
		mapping.Content = slices.Delete(mapping.Content, i, i+2)
	}
	return mapping != nil
}

// eachSetting visits every value under a mapping, with its dotted key and the index of its name.
func eachSetting(mapping *yaml.Node, prefix string, visit func(key string, mapping *yaml.Node, i int)) {
	for i := 0; i < len(mapping.Content); i += 2 {
		switch key := prefix + mapping.Content[i].Value; {
		case key == collectionsKey:
		case mapping.Content[i+1].Kind == yaml.MappingNode:
			eachSetting(mapping.Content[i+1], key+".", visit)
		default:
			visit(key, mapping, i)
		}
	}
}

func findSetting(section *yaml.Node, key string) (holder *yaml.Node, index int) {
	eachSetting(section, "", func(found string, mapping *yaml.Node, i int) {
		if found == key {
			holder, index = mapping, i
		}
	})
	return holder, index
}

func member(mapping *yaml.Node, key string) *yaml.Node {
	for pair := range slices.Chunk(mapping.Content, 2) {
		if pair[0].Value == key {
			return pair[1]
		}
	}
	return nil
}

func setMember(mapping *yaml.Node, key string, value *yaml.Node) {
	if old := member(mapping, key); old != nil {
		mapping.Content[slices.Index(mapping.Content, old)] = value
	} else {
		mapping.Content = append(mapping.Content, textNode(key), value)
	}
}

// textNode quotes whatever YAML 1.1 or 1.2 would read as something other than text.
func textNode(text string) *yaml.Node {
	node := &yaml.Node{}
	_ = node.Encode(text) // a string always encodes
	return node
}
