// Package starter writes the commented config of `spillway init`. Each type of
// source and destination has a file here with its keys. None holds a secret.
package starter

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"text/template"
)

//go:embed frame.tmpl sources destinations
var files embed.FS

var (
	lineStart = regexp.MustCompile(`(?m)^(.)`)
	// variable finds those outside comments.
	variable = regexp.MustCompile(`(?m)^[^#\n]*\$\{(\w+)\}`)
)

type part struct{ Type, Keys string }

// Config returns a starter with one source and one destination of each given type, named after it.
func Config(sources, destinations []string) ([]byte, error) {
	from, sourceErr := parts("sources", sources)
	to, destinationErr := parts("destinations", destinations)
	if err := errors.Join(sourceErr, destinationErr); err != nil {
		return nil, err
	}
	var config bytes.Buffer
	err := template.Must(template.ParseFS(files, "frame.tmpl")).Execute(&config, struct{ Sources, Destinations []part }{from, to})
	return config.Bytes(), err
}

func parts(dir string, types []string) (parts []part, err error) {
	if len(types) == 0 {
		return nil, fmt.Errorf("a config needs %s", dir)
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(types))) {
		keys, err := files.ReadFile(dir + "/" + name + ".yml")
		if err != nil {
			return nil, fmt.Errorf("there is no starter for %s of type %q", dir, name)
		}
		parts = append(parts, part{name, lineStart.ReplaceAllString(strings.TrimSpace(string(keys)), "    $1")})
	}
	return parts, nil
}

// Variables returns the environment variables that a starter needs.
func Variables(config []byte) (names []string) {
	for _, match := range variable.FindAllSubmatch(config, -1) {
		names = append(names, string(match[1]))
	}
	return names
}

// Save writes a starter, over another file only if told to.
func Save(path string, config []byte, overwrite bool) error {
	existing := os.O_EXCL
	if overwrite {
		existing = os.O_TRUNC
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|existing, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists; name another file with --output, or overwrite it with --force", path)
	} else if err != nil {
		return err
	}
	_, err = f.Write(config)
	return errors.Join(err, f.Close())
}
