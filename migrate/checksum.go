package migrate

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"

	"go.starlark.net/syntax"
)

// checksum hashes the syntax that can affect an upgrade: the top-level statements, and the
// functions that they or the upgrade and its hooks can reach. Stored histories hold these values,
// so the encoding must never change.
func checksum(tree *syntax.File) string {
	reached := reachedByUpgrade(tree)
	var code []byte
	for _, stmt := range tree.Stmts {
		if def, ok := stmt.(*syntax.DefStmt); !ok || reached[def.Name.Name] {
			code = appendNode(code, stmt)
		}
	}
	sum := sha256.Sum256(code)
	return hex.EncodeToString(sum[:])
}

func reachedByUpgrade(tree *syntax.File) map[string]bool {
	var queue []syntax.Node
	defs := map[string][]syntax.Node{}
	for _, stmt := range tree.Stmts {
		if def, ok := stmt.(*syntax.DefStmt); ok {
			defs[def.Name.Name] = append(defs[def.Name.Name], def)
		} else {
			queue = append(queue, stmt)
		}
	}
	reached := map[string]bool{}
	reach := func(name string) {
		if len(defs[name]) > 0 && !reached[name] {
			reached[name] = true
			queue = append(queue, defs[name]...)
		}
	}
	for _, name := range []string{Upgrade.pre(), string(Upgrade), Upgrade.post()} {
		reach(name)
	}
	for i := 0; i < len(queue); i++ {
		syntax.Walk(queue[i], func(node syntax.Node) bool {
			if id, ok := node.(*syntax.Ident); ok {
				reach(id.Name)
			}
			return true
		})
	}
	return reached
}

// appendNode writes a tree in prefix form, without parentheses or docstrings.
func appendNode(code []byte, root syntax.Node) []byte {
	var open []bool // for each node being visited, whether it wrote a bracket
	syntax.Walk(root, func(node syntax.Node) bool {
		if node == nil {
			if open[len(open)-1] {
				code = append(code, ')')
			}
			open = open[:len(open)-1]
			return true
		}
		if isDocstring(node) {
			return false
		}
		_, paren := node.(*syntax.ParenExpr)
		if !paren {
			code = append(append(append(code, '('), label(node)...), ' ')
		}
		open = append(open, !paren)
		return true
	})
	return code
}

func isDocstring(node syntax.Node) bool {
	stmt, ok := node.(*syntax.ExprStmt)
	if ok {
		_, ok = stmt.X.(*syntax.Literal)
	}
	return ok
}

// label returns a node's kind, plus any detail that its children do not show.
func label(node syntax.Node) string {
	switch n := node.(type) {
	case *syntax.Ident:
		return "name " + n.Name
	case *syntax.Literal:
		if text, ok := n.Value.(string); ok {
			return n.Token.String() + strconv.Itoa(len(text)) + ":" + text
		}
		return fmt.Sprint(n.Token.String(), n.Value)
	case *syntax.CallExpr:
		return "call"
	case *syntax.DotExpr:
		return "dot"
	case *syntax.ExprStmt:
		return "do"
	case *syntax.DefStmt:
		return "def"
	case *syntax.AssignStmt:
		return "assign " + n.Op.String()
	case *syntax.BinaryExpr:
		return "binary " + n.Op.String()
	case *syntax.UnaryExpr:
		return "unary " + n.Op.String()
	case *syntax.BranchStmt:
		return n.Token.String()
	case *syntax.IfStmt:
		then := 0
		for _, stmt := range n.True {
			if !isDocstring(stmt) {
				then++
			}
		}
		return "if " + strconv.Itoa(then)
	case *syntax.SliceExpr:
		return fmt.Sprint("slice", n.Lo != nil, n.Hi != nil, n.Step != nil)
	case *syntax.Comprehension:
		return fmt.Sprint("comprehension", n.Curly)
	}
	return fmt.Sprintf("%T", node)
}
