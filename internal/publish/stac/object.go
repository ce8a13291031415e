// Package stac keeps a project's catalog.json and collection.json files in step with its data.
// It edits documents rather than making them afresh, so that what users wrote there survives.
package stac

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"
	"sync"

	"github.com/tidwall/gjson"
)

// Object is a JSON object that keeps the order of its members, and the exact text of those that are not changed. The zero
// value is an empty object.
type Object struct {
	keys   []string
	values map[string]json.RawMessage
	// links caches the decoded "links" member, because a catalog may have thousands. It is never edited in place.
	links []link
	// assets returns the decoded "assets" member, and caches it. It is nil if the object has no such member.
	assets func() []assetEntry
}

// assetEntry is a read-only copy of one of a document's assets.
type assetEntry struct {
	key  string
	text json.RawMessage
	Object
}

// assetEntries lists the document's assets, and skips any that it cannot decode.
func (o *Object) assetEntries() []assetEntry {
	if !o.Has("assets") {
		return nil
	}
	return o.assets()
}

func decodeAssets(text json.RawMessage) (entries []assetEntry) {
	var assets Object
	_ = assets.UnmarshalJSON(text)
	for _, key := range assets.keys {
		if entry := (assetEntry{key: key, text: assets.values[key]}); entry.UnmarshalJSON(entry.text) == nil {
			entries = append(entries, entry)
		}
	}
	return entries
}

// Parse reads a document. Empty input gives an empty document.
func Parse(data []byte) (*Object, error) {
	o := &Object{}
	data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\ufeff")))
	if len(data) == 0 {
		return o, nil
	}
	if err := json.Unmarshal(data, o); err != nil {
		return o, err
	}
	return o, o.Get("links", &o.links)
}

// UnmarshalJSON implements [json.Unmarshaler]. The data must be valid JSON.
func (o *Object) UnmarshalJSON(data []byte) error {
	object := gjson.ParseBytes(data)
	if !object.IsObject() {
		return errors.New("expected a JSON object")
	}
	for key, value := range object.ForEach {
		o.setRaw(key.Str, json.RawMessage(value.Raw))
	}
	return nil
}

// MarshalJSON implements [json.Marshaler].
func (o Object) MarshalJSON() ([]byte, error) {
	out := []byte{'{'}
	for i, key := range o.keys {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(append(append(out, encode(key)...), ':'), o.values[key]...)
	}
	return append(out, '}'), nil
}

// Bytes returns the document, indented.
func (o *Object) Bytes() []byte {
	compact, _ := o.MarshalJSON()
	var out bytes.Buffer
	_ = json.Indent(&out, compact, "", "  ") // every member was parsed or encoded here
	return append(out.Bytes(), '\n')
}

// Clone returns a copy to edit.
func (o *Object) Clone() *Object {
	return &Object{slices.Clone(o.keys), maps.Clone(o.values), o.links, o.assets}
}

// Has reports whether there is such a member.
func (o *Object) Has(key string) bool { return o.values[key] != nil }

// Get decodes a member into value, which it leaves alone if there is none.
func (o *Object) Get(key string, value any) error {
	if !o.Has(key) || string(o.values[key]) == "null" {
		return nil
	}
	if err := json.Unmarshal(o.values[key], value); err != nil {
		return errors.New("its \"" + key + "\" does not have the form that STAC gives it")
	}
	return nil
}

// Text returns a member that is a string, or else "".
func (o *Object) Text(key string) string { return gjson.ParseBytes(o.values[key]).Str }

// Set replaces a member's value in place, or adds the member at the end.
func (o *Object) Set(key string, value any) { o.setRaw(key, encode(value)) }

// Default sets a member only if there is none.
func (o *Object) Default(key string, value any) {
	if !o.Has(key) {
		o.Set(key, value)
	}
}

// SetIf sets a member if it is wanted, and otherwise deletes it.
func (o *Object) SetIf(wanted bool, key string, value any) {
	if wanted {
		o.Set(key, value)
	} else {
		o.Delete(key)
	}
}

// Delete removes a member.
func (o *Object) Delete(key string) {
	if o.Has(key) {
		delete(o.values, key)
		o.keys = slices.DeleteFunc(o.keys, func(k string) bool { return k == key })
	}
}

// Differences names the members whose values differ between two documents. It ignores formatting.
func Differences(a, b *Object) []string {
	var keys []string
	for _, key := range slices.Concat(a.keys, b.keys) {
		if !slices.Contains(keys, key) && !sameJSON(a.values[key], b.values[key]) {
			keys = append(keys, key)
		}
	}
	return keys
}

func (o *Object) setRaw(key string, value json.RawMessage) {
	if o.values == nil {
		o.values = map[string]json.RawMessage{}
	}
	if !o.Has(key) {
		o.keys = append(o.keys, key)
	}
	if o.values[key] = value; key == "assets" {
		o.assets = sync.OnceValue(func() []assetEntry { return decodeAssets(value) })
	}
}

// encode returns a value as JSON. It cannot fail, because callers pass only strings, finite numbers and collections of them.
func encode(value any) json.RawMessage {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if encoder.Encode(value) != nil {
		return json.RawMessage("null")
	}
	return bytes.TrimSpace(out.Bytes())
}

func sameJSON(a, b json.RawMessage) bool {
	var compactA, compactB bytes.Buffer // most often, only the indentation differs
	if bytes.Equal(a, b) || json.Compact(&compactA, a) == nil && json.Compact(&compactB, b) == nil && bytes.Equal(compactA.Bytes(), compactB.Bytes()) {
		return true
	}
	var x, y any
	return json.Unmarshal(a, &x) == nil && json.Unmarshal(b, &y) == nil && reflect.DeepEqual(x, y)
}
