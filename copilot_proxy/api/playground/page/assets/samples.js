// The files that the editor opens with. ▮ is the cursor.

import * as cm from "./vendor/codemirror.js";

export const SAMPLES = [
  {
    name: "stats.py",
    languageId: "python",
    language: cm.pythonLanguage,
    indent: "    ",
    text: `import math


def mean(values):
    """Return the arithmetic mean of the values."""
    return sum(values) / len(values)


def variance(values):
    """Return the mean squared distance from the mean."""
    centre = mean(values)
    return mean([(value - centre) ** 2 for value in values])


def standard_deviation(values):
    ▮
`,
  },
  {
    name: "cart.ts",
    languageId: "typescript",
    language: cm.typescriptLanguage,
    indent: "  ",
    text: `interface Item {
  name: string;
  price: number;
  quantity: number;
}

export function countItems(items: Item[]): number {
  return items.reduce((count, item) => count + item.quantity, 0);
}

export function totalPrice(items: Item[]): number {
  ▮
}
`,
  },
  {
    name: "stack.go",
    languageId: "go",
    language: cm.goLanguage,
    indent: "\t",
    text: `package stack

type Stack struct {
\titems []int
}

// Push puts an item on top of the stack.
func (s *Stack) Push(item int) {
\ts.items = append(s.items, item)
}

// Pop removes the top item and returns it.
func (s *Stack) Pop() int {
\t▮
}
`,
  },
  {
    name: "shape.rs",
    languageId: "rust",
    language: cm.rustLanguage,
    indent: "    ",
    text: `struct Rectangle {
    width: f64,
    height: f64,
}

impl Rectangle {
    fn perimeter(&self) -> f64 {
        2.0 * (self.width + self.height)
    }

    fn area(&self) -> f64 {
        ▮
    }
}
`,
  },
];
