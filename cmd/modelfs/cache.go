package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"modelfs/cmd/modelfs/internal/term"
	"modelfs/formats/source"
	"modelfs/internal/text"
)

func newCacheCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cache",
		Short: "Show or clear what is kept of models that were read from URLs",
		Long: `Show the folder in which fetched blocks are kept, its size and its limit.
XDG_CACHE_HOME moves the folder. MODELFS_CACHE_SIZE sets the limit; 0 keeps nothing.`,
		Example: "  modelfs cache\n  modelfs cache --clear",
		Args:    wants(cobra.NoArgs),
	}
	asJSON := addJSONFlag(cmd)
	empty := cmd.Flags().Bool("clear", false, "empty the cache first; commands and mounts that use it go on")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cache, err := source.OpenCache()
		if err == nil && *empty {
			err = cache.Clear()
		}
		if err != nil {
			return err
		}
		used, err := cache.Used()
		if err != nil {
			return err
		}
		if *asJSON {
			return term.WriteJSON(cmd.OutOrStdout(), struct {
				Folder string `json:"folder"`
				Bytes  int64  `json:"bytes"`
				Limit  int64  `json:"limit"`
			}{cache.Folder, used, cache.Limit})
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s: %s of %s\n",
			text.Printable(cache.Folder), term.Size(used), term.Size(cache.Limit))
		return err
	}
	return cmd
}
