package main

import (
	"cmp"
	"os"
	"regexp"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"github.com/nolinger/nolinger/bench"
)

var (
	cpuModel  = regexp.MustCompile(`(?m)^model name\s*: (.+)$`)
	shellWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)
)

// origin describes this machine and this moment. What cannot be read is no reason to refuse a run.
func (f *benchFlags) origin(flags *pflag.FlagSet) *bench.Origin {
	var system unix.Utsname
	_ = unix.Uname(&system)
	cpu := runtime.GOARCH // Arm kernels name no model.
	info, _ := os.ReadFile("/proc/cpuinfo")
	if model := cpuModel.FindSubmatch(info); model != nil {
		cpu = string(model[1])
	}
	return &bench.Origin{
		Host:   cmp.Or(unix.ByteSliceToString(system.Nodename[:]), "unknown"),
		Kernel: unix.ByteSliceToString(system.Sysname[:]) + " " + unix.ByteSliceToString(system.Release[:]),
		CPU:    cpu, Cores: runtime.NumCPU(), Version: version(), Date: time.Now().UTC().Truncate(time.Second), Command: f.commandLine(flags),
	}
}

// commandLine is built from what was parsed, so that no spelling of a flag gets a secret past it.
func (f *benchFlags) commandLine(flags *pflag.FlagSet) string {
	words := []string{"nolinger", "bench"}
	flags.Visit(func(flag *pflag.Flag) {
		switch value := flag.Value.String(); {
		case flag.Name == "header":
			for _, header := range f.probe.headers {
				name, _, _ := strings.Cut(header, ":")
				words = append(words, "--header", name+": ***")
			}
		case flag.NoOptDefVal == "":
			words = append(words, "--"+flag.Name, value)
		case flag.NoOptDefVal == value:
			words = append(words, "--"+flag.Name)
		default:
			words = append(words, "--"+flag.Name+"="+value)
		}
	})
	if f.options.LabTargets == 0 {
		for _, spec := range f.options.Probes {
			spec.Name = ""
			words = append(words, spec.WithDefaults().Name)
		}
	}
	for i, word := range words {
		if !shellWord.MatchString(word) {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}
