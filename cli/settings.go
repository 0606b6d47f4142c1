package cli

import (
	"errors"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
)

// setFlag holds the values of --set, which take precedence over the environment.
type setFlag map[string]string

func (s setFlag) Set(assignment string) error {
	name, value, ok := strings.Cut(assignment, "=")
	if !ok || name == "" {
		return errors.New("it must be NAME=VALUE")
	}
	s[name] = value
	return nil
}

func (setFlag) String() string { return "" }
func (setFlag) Type() string   { return "NAME=VALUE" }

func (s setFlag) lookup(name string) (string, bool) {
	if value, ok := s[name]; ok {
		return value, true
	}
	return os.LookupEnv(name)
}

func defineSettings(flags *pflag.FlagSet) setFlag {
	s := setFlag{}
	flags.Var(s, "set", "fill ${NAME} in the SQL; otherwise the environment does")
	return s
}

// Settings holds the values of --set, the same in every process.
type Settings map[string]string

// Get returns a setting, or a default.
func (s Settings) Get(name, otherwise string) string {
	if value, ok := s[name]; ok {
		return value
	}
	return otherwise
}

// Count returns a setting that must be a positive integer, or a default.
func (s Settings) Count(name string, otherwise int) (int, error) {
	n, err := strconv.Atoi(s.Get(name, strconv.Itoa(otherwise)))
	if err != nil || n < 1 {
		return 0, usagef("--set %s must be a positive integer, not %q", name, s[name])
	}
	return n, nil
}
