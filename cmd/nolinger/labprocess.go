package main

import (
	"github.com/spf13/cobra"

	"github.com/nolinger/nolinger/internal/bench"
	"github.com/nolinger/nolinger/internal/bench/lab"
)

// newLabProcessCommand is what the binary runs when it starts itself as part of a lab.
func newLabProcessCommand() *cobra.Command {
	return &cobra.Command{
		Use:    lab.Command + " ROLE",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return bench.Serve(command.Context(), lab.Role(args[0]), command.InOrStdin(), command.OutOrStdout())
		},
	}
}
