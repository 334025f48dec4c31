package main

import "fmt"

// Each has the shell run the program with the line so far in COMP_LINE, so the words are always this version's.
// Where it offers none, the shell offers files.
var completionScripts = map[string]string{
	"bash": "complete -o default -C tollgate tollgate\n",
	"zsh":  "autoload -U +X bashcompinit && bashcompinit\ncomplete -o default -C tollgate tollgate\n",
	"fish": `complete -c tollgate -f -a '(COMP_LINE=(commandline -cp) tollgate | grep .; or __fish_complete_path (commandline -ct))'` + "\n",
}

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

// Help is kong's hook for the longer text.
func (*completionCommand) Help() string {
	return `With tollgate on the PATH, add one of these to the shell's start-up file.

	source <(tollgate completion bash)
	source <(tollgate completion zsh)
	tollgate completion fish | source`
}

func (c *completionCommand) Run() error {
	_, err := fmt.Print(completionScripts[c.Shell])
	return err
}
