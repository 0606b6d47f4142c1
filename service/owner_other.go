//go:build !linux

package service

import "net/http"

// fromOwner admits everyone, as only Linux says whose a socket is.
func fromOwner(*http.Request) bool { return true }
