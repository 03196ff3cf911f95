package main

import (
	"github.com/alecthomas/kong"
	kongcompletion "github.com/jotaen/kong-completion"
	"github.com/posener/complete"
)

type completionCmd = kongcompletion.Completion

// answerShell ends the process if a shell has run it to complete a command line.
func answerShell(parser *kong.Kong) error {
	root, err := kongcompletion.Command(parser)
	if err != nil {
		return err
	}
	// Unlike bash and zsh, fish offers no files of its own accord.
	for _, verb := range root.Sub {
		if _, ok := verb.GlobalFlags["--config"]; ok {
			verb.GlobalFlags["--config"], verb.GlobalFlags["-c"] = complete.PredictFiles("*"), complete.PredictFiles("*")
		}
	}
	if complete.New(parser.Model.Name, root).Complete() {
		parser.Exit(0)
	}
	return nil
}
