"""Random models in which producers of a data-dependent size feed a chain of consumers.

Each step is a fragment of ONNX text that takes the matrix `$in`, with four columns and any number of rows, to another
such matrix, `$out`. Any other `$name` is the fragment's own.
"""

import random
import re

import numpy as np

ROWS = 8
CONSTANTS = """
    int64 i0 = {0}, int64 i1 = {1}, int64 i2 = {2}, int64 i3 = {3}, bool yes = {1},
    int64[1] v0 = {0}, int64[1] v1 = {1}, int64[1] v2 = {2}, int64[1] v3 = {3}, int64[1] v4 = {4},
    int64[1] back = {-1}, int64[1] far = {1000}, int64[1] far_back = {-1000},
    int64[2] as_rows = {-1, 4}, int64[2] halves = {2, 2}, int64[3] as_signal = {1, 4, -1},
    int64[4] one_row_each_side = {1, 0, 1, 0}, int64[4] as_image = {1, 1, -1, 4},
    float zero = {0}, float half = {0.5}, float three = {3}, float[1] overlap = {0.4}, float[1] positive = {0},
    float[4] doubled = {1, 1, 2, 1}, float[1,4] row = {1, -2, 3, 0.5},
    float[4,4] mix = {1, 0, 2, 0, 0, -1, 0, 1, 0.5, 0, 1, 0, 0, 2, 0, -1},
    float[4,1,3] taps = {1, 2, 1, 0, 1, -1, 1, 0, 1, 2, 0, 0}
"""

# The inputs `keep` and `score` mark the same rows of `x`, and `n` counts them. All other rows are junk.
PRODUCERS = {
    "non_zero": "$at = NonZero(keep)  $rows = Transpose($at)  $out = GatherND(x, $rows)",
    "compress": "$out = Compress <axis = 0> (x, keep)",
    "top_k": "$best, $at = TopK(score, n)  $out = Gather(x, $at)",
    "slice": "$best, $at = TopK(score, length)  $all = Gather(x, $at)  $out = Slice($all, v0, n, v0)",
    "slice_from": """$worst, $at = TopK <largest = 0> (score, length)  $all = Gather(x, $at)
        $from = Sub(length, n)  $out = Slice($all, $from, far, v0)""",
    "range": """$end = Squeeze(n, v0)  $steps = Range(i0, $end, i1)  $real = Cast <to = 1> ($steps)
        $column = Unsqueeze($real, v1)  $out = Mul($column, row)""",
    "expand": "$shape = Concat <axis = 0> (n, v4)  $out = Expand(row, $shape)",
    "tile": "$times = Concat <axis = 0> (n, v1)  $out = Tile(row, $times)",
    "pad": "$pads = Concat <axis = 0> (n, v0, v0, v0)  $out = Pad(row, $pads, three)",
    "unique": """$kept = Compress(score, keep)  $values, $first, $back, $counts = Unique <sorted = $FLIP> ($kept)
        $rows = Compress <axis = 0> (x, keep)  $chosen = Gather($rows, $first)
        $real = Cast <to = 1> ($counts)  $column = Unsqueeze($real, v1)  $out = Mul($chosen, $column)""",
    "nms": """$boxes = Unsqueeze(boxes, v0)  $one = Unsqueeze(score, v0)  $scores = Unsqueeze($one, v0)
        $found = NonMaxSuppression <center_point_box = $FLIP> ($boxes, $scores, far, overlap, positive)
        $at = Gather <axis = 1> ($found, i2)  $out = Gather(x, $at)""",
    "nms_of_classes": """$boxes = Unsqueeze(boxes, v0)  $one = Unsqueeze(score, v0)  $other = Min($one, half)
        $two = Concat <axis = 0> ($one, $other)  $scores = Unsqueeze($two, v0)
        $found = NonMaxSuppression($boxes, $scores, v3, overlap, positive)
        $at = Gather <axis = 1> ($found, i2)  $out = Gather(x, $at)""",
}

COUNT = "$shape = Shape($in)  $count = Slice($shape, v0, v1)"
CONSUMERS = {
    "arithmetic": "$scaled = Mul($in, row)  $out = Sub($scaled, half)",
    "select": "$is_high = Greater($in, half)  $low = Neg($in)  $out = Where($is_high, $in, $low)",
    "integer_division": """$size = Abs($in)  $above = Add($size, three)  $divisor = Cast <to = 7> ($above)
        $whole = Div(far, $divisor)  $out = Cast <to = 1> ($whole)""",
    "sum": "$all = ReduceSum($in, v0)  $out = Add($in, $all)",
    "maximum": "$all = ReduceMax <axes = [0]> ($in)  $out = Sub($in, $all)",
    "minimum": "$all = ReduceMin($in)  $out = Sub($in, $all)",
    "cumulative_sum": "$out = CumSum <exclusive = $FLIP, reverse = $FLIP> ($in, i0)",
    "arg_max": "$at = ArgMax <axis = 0> ($in)  $real = Cast <to = 1> ($at)  $out = Add($in, $real)",
    "best_rows": f"""{COUNT}  $k = Min($count, v3)  $key = Gather <axis = 1> ($in, i1)
        $best, $at = TopK <largest = $FLIP> ($key, $k)  $out = Gather($in, $at)""",
    "sort_columns": f"{COUNT}  $values, $at = TopK <axis = 0> ($in, $count)  $out = GatherElements($in, $at)",
    "filter": """$key = Gather <axis = 1> ($in, i0)  $mask = Greater($key, zero)
        $out = Compress <axis = 0> ($in, $mask)""",
    "update_rows": """$key = Gather <axis = 1> ($in, i2)  $mask = Less($key, half)  $at = NonZero($mask)
        $rows = Transpose($at)  $old = GatherND($in, $rows)  $new = Add($old, three)
        $out = ScatterND($in, $rows, $new)""",
    "last_row": "$last = Gather($in, back)  $out = Add($in, $last)",
    "head": "$out = Slice($in, v0, v3, v0)",
    "tail": "$out = Slice($in, v1, far, v0)",
    "all_but_last": "$out = Slice($in, v0, back, v0)",
    "every_other": "$out = Slice($in, v0, far, v0, v2)",
    "reverse": "$out = Slice($in, back, far_back, v0, back)",
    "prepend": "$out = Concat <axis = 0> (row, $in)",
    "append": "$out = Concat <axis = 0> ($in, row)",
    "join": "$out = Concat <axis = 0> ($in, $other)",
    "join_many": "$out = Concat <axis = 0> ($other, row, $in, $other)",
    "repeat": "$times = Concat <axis = 0> (v2, v1)  $out = Tile($in, $times)",
    "pad": "$out = Pad($in, one_row_each_side, three)",
    "pad_edge": '$out = Pad <mode = "edge"> ($in, one_row_each_side)',
    "regroup": "$columns = Transpose($in)  $out = Reshape($columns, as_rows)",
    "swap_halves": "$left, $right = Split <axis = 1> ($in, halves)  $out = Concat <axis = 1> ($right, $left)",
    "project": "$out = MatMul($in, mix)",
    "attend": "$keys = Transpose($other)  $weights = MatMul($in, $keys)  $out = MatMul($weights, $other)",
    "attend_by_einsum": """$weights = Einsum <equation = "ic,jc->ij"> ($in, $other)
        $out = Einsum <equation = "ij,jc->ic"> ($weights, $other)""",
    "count": f"{COUNT}  $real = Cast <to = 1> ($count)  $out = Add($in, $real)",
    "convolve": """$columns = Transpose($in)  $signal = Reshape($columns, as_signal)
        $smooth = Conv <group = 4, pads = [1, 1]> ($signal, taps)  $flat = Squeeze($smooth, v0)
        $out = Transpose($flat)""",
    "convolve_pointwise": """$columns = Transpose($in)  $signal = Reshape($columns, as_signal)
        $weights = Unsqueeze(mix, v2)  $mixed = Conv <strides = [$STRIDE]> ($signal, $weights)
        $flat = Squeeze($mixed, v0)  $out = Transpose($flat)""",
    "deconvolve": """$columns = Transpose($in)  $signal = Reshape($columns, as_signal)
        $spread = ConvTranspose <group = 4, strides = [$STRIDE], pads = [$FLIP, 1]> ($signal, taps)
        $flat = Squeeze($spread, v0)  $out = Transpose($flat)""",
    "pool": """$never_empty = Concat <axis = 0> (row, row, $in)
        $columns = Transpose($never_empty)  $signal = Reshape($columns, as_signal)
        $peaks = MaxPool <kernel_shape = [2], strides = [$STRIDE], pads = [$FLIP, 1]> ($signal)
        $flat = Squeeze($peaks, v0)  $out = Transpose($flat)""",
    "enlarge": """$image = Reshape($in, as_image)  $large = Resize($image, "", doubled)
        $out = Reshape($large, as_rows)""",
}

# These round, so they come last: an earlier one could flip a comparison further on.
ENDINGS = {
    "nothing": "$out = Identity($in)",
    "softmax": "$out = Softmax <axis = 0> ($in)",
    "mean": "$all = ReduceMean <axes = [0]> ($in)  $out = Sub($in, $all)",
    "norm": "$out = ReduceL2 <axes = [0]> ($in)",
}

# Each takes the chain's text, which ends in `result`, and returns `y`.
PLACES = {
    "top_level": "CHAIN  y = Identity(result)",
    "branch": """any = Greater(total, zero)
        y = If(any) <then_branch = some () => (float[?,4] result) { CHAIN },
                     else_branch = none () => (float[1,4] fallback) { fallback = Identity(row) }>""",
    "loop": """y = Loop(i2, yes, row) <body = turn (int64 i, bool go, float[?,4] so_far)
                                               => (bool again, float[?,4] more) {
        again = Identity(go)  CHAIN  more = Concat <axis = 0> (so_far, result) }>""",
}


class Chain:
    def __init__(self, seed, target):
        self.random = random.Random(seed)
        self.steps = []
        self.lines = []
        self.is_dynamic = self.random.random() < 0.5
        # Going through the tables in turn makes even a short series of seeds use every entry.
        value = self.add(PRODUCERS, seed)
        length = self.random.randint(1, 4)
        fixed_place = self.random.randrange(length)
        for place in range(length):
            value = self.add(CONSUMERS, seed if place == fixed_place else None, value)
        value = self.add(ENDINGS, None, value)
        self.lines.append(f"result = Identity({value})")
        self.place = self.random.choice(["top_level", *PLACES])
        # 7.1 has no If (TM302), and TensorRT-RTX takes no NMS inside one (TM309).
        has_nms = any(step.startswith("nms") for step in self.steps)
        if self.place == "branch" and (target == "7.1" or (target == "rtx" and has_nms)):
            self.place = "top_level"

    def add(self, table, index, source=None):
        name = self.random.choice(list(table)) if index is None else list(table)[index % len(table)]
        text = re.sub(r"\$FLIP", lambda _: self.random.choice("01"), table[name])
        text = re.sub(r"\$STRIDE", lambda _: self.random.choice("12"), text)
        if table is CONSUMERS and "$other" in text:
            text = text.replace("$other", self.add(PRODUCERS, None))
        prefix = f"s{len(self.steps)}_"
        self.steps.append(name)
        self.lines.append(re.sub(r"\$(\w+)", lambda word: source if word[1] == "in" else prefix + word[1], text))
        return prefix + "out"

    def text(self):
        rows = "N" if self.is_dynamic else ROWS
        body = PLACES[self.place].replace("CHAIN", "\n".join(self.lines))
        return f"""chain (float[{rows},4] x, float[{rows}] score, float[{rows},4] boxes) => (float[?,4] y)
        <{CONSTANTS}> {{
            keep = Greater(score, zero)  ones = Cast <to = 1> (keep)  total = ReduceSum <keepdims = 0> (ones)
            whole = Cast <to = 7> (total)  n = Unsqueeze(whole, v0)  length = Shape(score)
            {body}
        }}"""

    def flags(self):
        sizes = {"min": 1, "opt": 4, "max": ROWS} if self.is_dynamic else {}
        return [f"--{end}Shapes=x:{n}x4,score:{n},boxes:{n}x4" for end, n in sizes.items()]

    def samples(self):
        """Counts of zero, one, some and all. The values are few, so that many tie, and exact in binary."""
        numbers = np.random.default_rng(self.random.getrandbits(32))
        for rows in (1, 5, ROWS) if self.is_dynamic else (ROWS, ROWS):
            for count in sorted({0, 1, rows // 2, rows - 1, rows}):
                keep = numbers.permutation(rows) < count
                junk = numbers.choice([np.nan, np.inf, -np.inf, 1e30], (rows, 4))
                corners = numbers.integers(0, 4, (rows, 2))
                arrays = {
                    "x": np.where(keep[:, None], numbers.integers(-3, 4, (rows, 4)) / 2, junk),
                    "score": np.where(keep, numbers.integers(1, 4, rows) / 4, -1),
                    "boxes": np.hstack([corners, corners + numbers.integers(1, 4, (rows, 2))]),
                }
                yield {name: array.astype(np.float32) for name, array in arrays.items()}
