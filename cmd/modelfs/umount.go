package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"modelfs/fusefs"
	"modelfs/internal/mounttable"
)

func newUmountCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "umount DIR...",
		Aliases: []string{"unmount"},
		Short:   "Remove a mount, also one whose daemon has died",
		Example: "  modelfs umount /mnt/m\n  modelfs umount --lazy /mnt/m",
		Args:    wants(cobra.MinimumNArgs(1)),
		ValidArgsFunction: func(*cobra.Command, []string, string) (points []string, _ cobra.ShellCompDirective) {
			mounts, _ := mounttable.List()
			for _, mount := range mounts {
				points = append(points, mount.Point)
			}
			return points, cobra.ShellCompDirectiveNoFileComp
		},
	}
	lazy := cmd.Flags().BoolP("lazy", "l", false, "detach a busy mount now, and serve its users until they leave")
	cmd.RunE = func(_ *cobra.Command, points []string) (last error) {
		for _, point := range points {
			err := fusefs.Unmount(point, *lazy)
			if errors.Is(err, fusefs.ErrBusy) {
				err = fmt.Errorf("%w; close its files and leave its directories, or use --lazy", err)
			}
			if err != nil {
				if last != nil {
					warn(last)
				}
				last = err
			}
		}
		return last
	}
	return cmd
}
