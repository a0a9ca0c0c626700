//! The characters that LaTeX's commands stand for. Each table is a list of `name=text`, divided by spaces.

const LETTERS: &str = "alpha=α beta=β gamma=γ delta=δ epsilon=ε varepsilon=ε zeta=ζ eta=η theta=θ iota=ι kappa=κ \
    lambda=λ mu=μ nu=ν xi=ξ pi=π rho=ρ sigma=σ tau=τ upsilon=υ phi=φ varphi=φ chi=χ psi=ψ omega=ω Gamma=Γ Delta=Δ \
    Theta=Θ Lambda=Λ Xi=Ξ Pi=Π Sigma=Σ Phi=Φ Psi=Ψ Omega=Ω ell=ℓ hbar=ℏ infty=∞ partial=∂ nabla=∇ sum=∑ prod=∏ \
    int=∫ iint=∬ oint=∮";

const SIGNS: &str = "times=× div=÷ cdot=· pm=± mp=∓ ast=* star=⋆ circ=∘ bullet=• oplus=⊕ otimes=⊗ le=≤ leq=≤ \
    leqslant=≤ ge=≥ geq=≥ geqslant=≥ ne=≠ neq=≠ lt=< gt=> ll=≪ gg=≫ approx=≈ sim=∼ simeq=≃ cong=≅ equiv=≡ propto=∝ \
    to=→ rightarrow=→ longrightarrow=→ leftarrow=← gets=← leftrightarrow=↔ Rightarrow=⇒ Longrightarrow=⇒ implies=⇒ \
    Leftarrow=⇐ Leftrightarrow=⇔ iff=⇔ mapsto=↦ uparrow=↑ downarrow=↓ rightleftharpoons=⇌ in=∈ notin=∉ subset=⊂ \
    subseteq=⊆ supset=⊃ supseteq=⊇ cup=∪ cap=∩ setminus=∖ emptyset=∅ varnothing=∅ forall=∀ exists=∃ neg=¬ lnot=¬ \
    land=∧ wedge=∧ lor=∨ vee=∨ therefore=∴ because=∵ angle=∠ triangle=△ perp=⊥ parallel=∥ degree=° prime=′ top=⊤ \
    ldots=… dots=… cdots=⋯ vdots=⋮ ddots=⋱ mid=| vert=| lvert=| rvert=| Vert=‖ |=‖ langle=⟨ rangle=⟩ lfloor=⌊ \
    rfloor=⌋ lceil=⌈ rceil=⌉ checkmark=✓ square=□ colon=: {={ }=} %=% $=$ &=& #=# _=_ != displaystyle= limits= hline=";

const SPACES: [&str; 6] = [" ", ",", ";", ":", "quad", "qquad"];

const FUNCTIONS: &str = "sin cos tan cot sec csc arcsin arccos arctan sinh cosh tanh log lg ln exp lim max min sup \
    inf det dim gcd deg arg mod Pr";

fn look_up(table: &'static str, name: &str) -> Option<&'static str> {
    table
        .split(' ')
        .find_map(|entry| entry.strip_prefix(name)?.strip_prefix('='))
}

pub fn symbol(name: &str) -> Option<&'static str> {
    if SPACES.contains(&name) {
        return Some(" ");
    }
    if name == "bmod" {
        return Some(" mod ");
    }
    look_up(LETTERS, name).or_else(|| look_up(SIGNS, name))
}

pub fn is_function(name: &str) -> bool {
    FUNCTIONS.split(' ').any(|function| function == name)
}

/// Whether `source` begins with a command for something that can be multiplied, as opposed to a sign.
pub fn begins_with_operand(source: &str) -> bool {
    let Some(after) = source.strip_prefix('\\') else {
        return false;
    };
    let letters = after.chars().take_while(char::is_ascii_alphabetic).count();
    let name = &after[..letters];
    look_up(LETTERS, name).is_some()
        || is_function(name)
        || matches!(name, "sqrt" | "left" | "frac" | "dfrac" | "vec")
}

/// The combining mark that goes after each letter.
pub fn accent(name: &str) -> Option<char> {
    match name {
        "bar" | "overline" => Some('\u{305}'),
        "hat" | "widehat" => Some('\u{302}'),
        "tilde" => Some('\u{303}'),
        "dot" => Some('\u{307}'),
        "vec" | "overrightarrow" => Some('\u{20d7}'),
        _ => None,
    }
}

const SUPERSCRIPTS: (&str, &str) = ("0123456789+-=()nikxyT∘′", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁼⁽⁾ⁿⁱᵏˣʸᵀ°′");
const SUBSCRIPTS: (&str, &str) = ("0123456789+-=()aeijkmnotx", "₀₁₂₃₄₅₆₇₈₉₊₋₌₍₎ₐₑᵢⱼₖₘₙₒₜₓ");
const DOUBLE_STRUCK: (&str, &str) = ("CNPQRZ", "ℂℕℙℚℝℤ");

fn translate(c: char, (from, to): (&str, &str)) -> Option<char> {
    to.chars().nth(from.chars().position(|known| known == c)?)
}

pub fn superscript(c: char) -> Option<char> {
    translate(c, SUPERSCRIPTS)
}

pub fn subscript(c: char) -> Option<char> {
    translate(c, SUBSCRIPTS)
}

pub fn is_script(c: char) -> bool {
    SUPERSCRIPTS.1.contains(c) || SUBSCRIPTS.1.contains(c)
}

pub fn double_struck(c: char) -> char {
    translate(c, DOUBLE_STRUCK).unwrap_or(c)
}
