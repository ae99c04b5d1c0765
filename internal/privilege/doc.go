// Package privilege asks after the process's own capabilities, and gives them up.
package privilege
