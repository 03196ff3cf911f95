package config

import (
	"errors"

	"go.yaml.in/yaml/v3"
)

// Resolve returns a document, which Load has accepted, with its ${..} read in. It is
// for LoadResolved, on another machine.
func Resolve(document []byte) ([]byte, error) {
	var root yaml.Node
	if err := yaml.Unmarshal(document, &root); err != nil {
		return nil, syntaxFault(err)
	}
	if err := resolve(&root); err != nil {
		return nil, err
	}
	return yaml.Marshal(&root)
}

func resolve(node *yaml.Node) (err error) {
	if node.Kind == yaml.ScalarNode {
		node.Value, err = expand(node.Value)
	}
	for i, child := range node.Content {
		if node.Kind != yaml.MappingNode || i%2 == 1 {
			err = errors.Join(err, resolve(child))
		}
	}
	return err
}

// LoadResolved is Load for a document from elsewhere, which is not to read this
// machine's files or variables. A ${ is plain text in it.
func LoadResolved[T any](document []byte, settings *T) error {
	return loadWith(document, settings, decoder{foreign: true})
}

func (d *decoder) expand(text string) (string, error) {
	if d.foreign {
		return text, nil
	}
	return expand(text)
}

// Foreign reports whether the settings come from elsewhere, and so may name no file.
func (c *Check) Foreign() bool { return c.decoder.foreign }
