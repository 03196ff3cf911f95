package config

import (
	"crypto/sha256"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// Values stands for what a config says, defaults included, by dotted key. It holds
// only digests, so it can be kept and compared with no care for secrets.
type Values map[string][sha256.Size]byte

// Values is for the Check of the whole config.
func (c *Check) Values() Values {
	values, inUse := c.decoder.values, map[string]bool{"": true}
	for key := range values {
		for ; !inUse[key]; key = key[:max(strings.LastIndexAny(key, ".["), 0)] {
			inUse[key] = true
		}
	}
	// A key with nothing under it can say much, as `tls: {}` does.
	for key := range c.decoder.lines {
		if !inUse[key] {
			values[key] = sha256.Sum256(nil)
		}
	}
	return values
}

// Depends enters content that key's value only points to, such as that of a file.
func (c *Check) Depends(key string, content []byte) {
	c.decoder.values[join(c.path, key)] = sha256.Sum256(content)
}

// note enters v, which was read from text. A number counts by its value, however it is spelt.
func (values Values) note(path, text string, v reflect.Value) {
	if v.CanInt() || v.CanUint() || v.Kind() == reflect.Bool {
		text = fmt.Sprintf("%#v", v)
	} else if v.Kind() == reflect.String {
		text = v.String()
	}
	values[path] = sha256.Sum256([]byte(text))
}

// Changes are the keys that differ between two configs, in order.
type Changes []string

// ChangesTo compares values with those of a later config.
func (values Values) ChangesTo(later Values) (changes Changes) {
	for _, pair := range [][2]Values{{values, later}, {later, values}} {
		for key, digest := range pair[0] {
			if pair[1][key] != digest {
				changes = append(changes, key)
			}
		}
	}
	slices.Sort(changes)
	return slices.Compact(changes)
}

// Under returns the changes at any of the keys, or below them.
func (changes Changes) Under(keys ...string) (under Changes) {
	for _, change := range changes {
		if slices.ContainsFunc(keys, func(key string) bool {
			rest, ok := strings.CutPrefix(change, key)
			return ok && (rest == "" || rest[0] == '.' || rest[0] == '[')
		}) {
			under = append(under, change)
		}
	}
	return under
}

// Without returns the changes that Under leaves out.
func (changes Changes) Without(keys ...string) Changes {
	under := changes.Under(keys...)
	return slices.DeleteFunc(slices.Clone(changes), func(change string) bool { return slices.Contains(under, change) })
}
