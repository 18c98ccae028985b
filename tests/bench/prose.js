// Text that is like a language in what matters to a search: few words are common, and most are rare.

const LETTERS = 'eeeeetttaaaooiinnsshhrrdlcumwfgypb';
const VOCABULARY = 20_000;

/**
 * @param {number} seed
 * @returns {() => number} gives numbers from 0 to below 1
 */
function generator(seed) {
  const MODULUS = 2 ** 31 - 1;
  let state = ((seed + 1) * 1_234_567) % MODULUS;
  return () => {
    state = (state * 48_271) % MODULUS;
    return state / MODULUS;
  };
}

/**
 * @param {number} rank
 * @returns {string}
 */
function word(rank) {
  const next = generator(rank);
  return Array.from({ length: 2 + Math.log(rank) / 1.5 }, () => LETTERS[Math.floor(next() * LETTERS.length)]).join('');
}

/**
 * @param {number} seed
 * @returns {string} 5,000 characters, the same for each seed
 */
export function prose(seed) {
  const next = generator(VOCABULARY + seed);
  let text = '';
  while (text.length < 5000) text += `${word(Math.floor(VOCABULARY ** next()))} `;
  return text.slice(0, 5000);
}
