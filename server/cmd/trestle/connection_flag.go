package main

import (
	"cmp"
	"os"

	"github.com/spf13/pflag"
)

const (
	connectionVariable    = "TRESTLE_CONNECTION_STRING"
	developmentConnection = "UseDevelopmentStorage=true"
)

// connectionFlag is where a command finds an account.
type connectionFlag struct{ given string }

func (f *connectionFlag) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.given, "connection-string", "", "`STRING` that names the account (default $"+connectionVariable+", or the development server)")
}

func (f *connectionFlag) text() string {
	return cmp.Or(f.given, os.Getenv(connectionVariable), developmentConnection)
}
