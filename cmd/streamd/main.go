// Command streamd runs stream pipelines and batch queries written in SQL.
package main

import "github.com/streamd/streamd/cli"

func main() { cli.Main() }
